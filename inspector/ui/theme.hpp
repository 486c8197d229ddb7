// Colours and fonts. Nothing is told by red against green, and every colour that means something has a sign beside it.
#pragma once

#include <imgui.h>
#include <unistd.h>
#include <model/painting.hpp>

namespace inspector {

struct theme {
  colour background, pane, control, text, faint, accent, selected, failure, added, removed, changed, found;
  colour op, value, type, attribute, literal, symbol;
};

inline constexpr theme dark_theme{.background = 0x101216,
                                  .pane = 0x1b1e24,
                                  .control = 0x2b303a,
                                  .text = 0xdde1e8,
                                  .faint = 0x8c94a3,
                                  .accent = 0x6cb2ff,
                                  .selected = 0x2c4262,
                                  .failure = 0xff9678,
                                  .added = 0x58a6ff,
                                  .removed = 0xf0a040,
                                  .changed = 0xc8a2ff,
                                  .found = 0xeedd88,
                                  .op = 0xf0c674,
                                  .value = 0x99d6ff,
                                  .type = 0x6fcdb0,
                                  .attribute = 0xc8a8f0,
                                  .literal = 0xf2a58e,
                                  .symbol = 0xffb3c7};

inline constexpr theme light_theme{.background = 0xdfe3e9,
                                   .pane = 0xffffff,
                                   .control = 0xe8ebf0,
                                   .text = 0x1d222a,
                                   .faint = 0x626b79,
                                   .accent = 0x0a5fc4,
                                   .selected = 0xcfe2fb,
                                   .failure = 0xb5300c,
                                   .added = 0x0a69da,
                                   .removed = 0xb86000,
                                   .changed = 0x7a3fd1,
                                   .found = 0xe0b400,
                                   .op = 0x855500,
                                   .value = 0x0a58b0,
                                   .type = 0x0b7560,
                                   .attribute = 0x6f3cc0,
                                   .literal = 0xa8421e,
                                   .symbol = 0xa82a66};

constexpr ImU32 packed(colour paint, unsigned alpha = 255) {
  return IM_COL32(paint >> 16U, (paint >> 8U) & 0xffU, paint & 0xffU, alpha);
}

inline void apply_style(const theme& colours, float scale) {
  ImGuiStyle& style = ImGui::GetStyle() = ImGuiStyle();
  style.WindowPadding = {8, 6};
  style.FramePadding = {7, 3};
  style.ItemSpacing = {5, 5};
  style.WindowBorderSize = style.ChildBorderSize = 0;
  style.ChildRounding = style.PopupRounding = style.ScrollbarRounding = 5;
  style.FrameRounding = style.GrabRounding = 4;
  style.ScrollbarSize = 12;
  style.ScaleAllSizes(scale);
  const auto set = [&](std::initializer_list<ImGuiCol> roles, colour paint, unsigned alpha = 255) {
    for (const ImGuiCol role : roles) style.Colors[role] = ImGui::ColorConvertU32ToFloat4(packed(paint, alpha));
  };
  set({ImGuiCol_Text}, colours.text);
  set({ImGuiCol_TextDisabled}, colours.faint);
  set({ImGuiCol_WindowBg}, colours.background);
  set({ImGuiCol_ChildBg, ImGuiCol_PopupBg}, colours.pane);
  set({ImGuiCol_ScrollbarBg}, 0, 0);
  set({ImGuiCol_ModalWindowDimBg}, 0, 120);
  set({ImGuiCol_FrameBg, ImGuiCol_Button, ImGuiCol_Separator, ImGuiCol_HeaderHovered}, colours.control);
  set({ImGuiCol_FrameBgHovered, ImGuiCol_FrameBgActive, ImGuiCol_ButtonHovered, ImGuiCol_ScrollbarGrab,
       ImGuiCol_Border},
      blended(colours.control, colours.faint, 70));
  set({ImGuiCol_Header, ImGuiCol_HeaderActive, ImGuiCol_ButtonActive}, colours.selected);
  set({ImGuiCol_ScrollbarGrabHovered, ImGuiCol_ScrollbarGrabActive}, colours.faint);
  set({ImGuiCol_SliderGrab, ImGuiCol_SliderGrabActive}, colours.accent);
  set({ImGuiCol_TextSelectedBg}, colours.accent, 90);
}

/// ImGui sizes a font by its line, which in DejaVu Sans Mono is this much taller than its em.
inline constexpr float line_per_em = 1.164F;

/// The text's font first, then smaller ones for cells, since a scaled font blurs. Without DejaVu it is ImGui's own.
inline void load_fonts(float scale) {
  static constexpr std::array<ImWchar, 11> letters{0x20,   0x52f,  0x2010, 0x203a, 0x2190, 0x2195,
                                                   0x25a0, 0x25cf, 0x2713, 0x2717, 0};
  constexpr std::array paths{
      "/usr/share/fonts/truetype/dejavu/DejaVuSansMono.ttf", "/usr/share/fonts/TTF/DejaVuSansMono.ttf",
      "/usr/share/fonts/dejavu-sans-mono-fonts/DejaVuSansMono.ttf", "/usr/share/fonts/dejavu/DejaVuSansMono.ttf"};
  const auto* path = std::ranges::find_if(paths, [](const char* each) { return ::access(each, R_OK) == 0; });
  ImFontAtlas& atlas = *ImGui::GetIO().Fonts;
  atlas.Clear();
  for (const float line : {15.0F, 13.0F, 12.0F, 11.0F, 10.0F, 9.0F, 8.0F}) {
    ImFontConfig settings;
    settings.SizePixels = std::round(line * scale);
    settings.RasterizerMultiply = 1.2F;
    settings.GlyphRanges = atlas.Fonts.empty() ? letters.data() : nullptr;
    path == paths.end() ? atlas.AddFontDefault(&settings)
                        : atlas.AddFontFromFileTTF(*path, settings.SizePixels, &settings);
  }
}

}  // namespace inspector
